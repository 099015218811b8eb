"""The trading task, its scenarios, price loading and reports."""
