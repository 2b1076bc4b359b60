"""Active workflows: objects that carry their remaining steps, and move to the workers that can finish them first."""
