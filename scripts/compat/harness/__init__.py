"""What it takes to send the same commands to Redis and Levee and compare the replies."""
