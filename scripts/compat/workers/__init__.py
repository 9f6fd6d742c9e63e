"""What the job queues' worker processes run."""
