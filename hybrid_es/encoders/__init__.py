"""Models: texts to vectors, weights and relevance scores. Only a child process ever imports torch."""
