"""The isolated process itself: its warm template, serving requests, recording and replay."""
