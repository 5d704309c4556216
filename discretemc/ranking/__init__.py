"""Each row's best columns, from any completer."""
