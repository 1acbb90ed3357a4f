"""The data folder, and getting published files into it safely."""
