"""What all methods share: the protocol, base classes, shards and the archive format."""
