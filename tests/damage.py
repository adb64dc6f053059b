"""Ways to damage a file, and a snapshot that shows that a refusal changed nothing."""


def flip_byte(path, offset, mask=0xFF):
    data = bytearray(path.read_bytes())
    data[offset] ^= mask
    path.write_bytes(data)


def truncate_file(path, size):
    """A negative `size` removes that many bytes."""
    path.write_bytes(path.read_bytes()[:size])


def read_all_files(directory):
    """Without rocksdict's config file, which holds no state and which it writes anew at every open."""
    paths = [path for path in directory.rglob("*") if path.is_file() and path.name != "rocksdict-config.json"]
    return {path: path.read_bytes() for path in paths}


def find_newest_file(state_directory, pattern):
    return max((state_directory / "db").glob(pattern))
