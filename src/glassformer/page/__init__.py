"""The explorer's page: plain ES modules and styles, and the one document that holds them all."""
