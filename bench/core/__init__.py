"""What every package needs: validated types, ids, errors, files, threads and progress."""
