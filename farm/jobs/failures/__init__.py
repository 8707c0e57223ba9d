"""What a failure leaves behind: its folder, its reproducer and a bug report."""
