"""The record of what each model call was really sent. No checkpoint shows that."""
