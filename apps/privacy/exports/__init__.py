"""A customer's copy of their own data: whose it is, what goes in, and the package that is kept for a day."""
