"""Users' tables: what each column is, its numbers, and the fills written back."""
