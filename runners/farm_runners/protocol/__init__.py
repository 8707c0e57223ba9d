"""What the supervisor and the runners both know. Standard library only."""
