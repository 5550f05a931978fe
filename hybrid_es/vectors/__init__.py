"""The local follower of the engine: a catalogue of encodings, and FAISS indexes built from it."""
