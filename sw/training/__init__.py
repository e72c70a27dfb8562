"""From a recipe and pictures to an exported model."""
