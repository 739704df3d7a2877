"""The live explorer. Its routes serve the page alone, and are no public interface."""
