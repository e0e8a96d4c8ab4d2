"""One model's predictions on one test set: their one type, its readers, and the one pooling."""
