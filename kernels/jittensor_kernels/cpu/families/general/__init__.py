"""General: a blocked scalar nest, for short items at any strides."""
