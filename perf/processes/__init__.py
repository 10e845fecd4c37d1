"""Runs code that may hang, crash, flood or fill the disk, so that it leaves nothing behind."""
