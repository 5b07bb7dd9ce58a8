"""Label rows with a saved model, and measure how well each fits its cluster."""
