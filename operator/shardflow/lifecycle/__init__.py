"""Data life cycles as Petri nets: their verification, the log of their transitions, and what reacts to it."""
