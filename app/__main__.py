import sys

from pcompanion.cli import main

sys.exit(main())
