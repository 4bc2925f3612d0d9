"""Arrays, frames and files, turned into named blocks of floats."""
