"""What all the models share: options, messages, files, pictures, and care for global state."""
