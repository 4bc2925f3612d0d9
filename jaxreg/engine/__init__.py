"""Host code between the inputs and the core: it summarises rows, runs trials and names their outcome."""
