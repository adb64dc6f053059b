"""What shops and trackers write: a file for each format, and the little that some of them share."""
