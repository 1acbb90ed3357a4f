"""Mirroring run folders to MLflow. Only a process of its own, `writer`, imports MLflow."""
