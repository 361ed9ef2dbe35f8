"""Reading a finished warehouse: frames, views, exports, and where a result came from."""
