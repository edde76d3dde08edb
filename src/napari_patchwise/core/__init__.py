"""What every layer shares: arrays, boxes, threads, units and errors."""
