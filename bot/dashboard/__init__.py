"""What the dashboard keeps, and what its pages show. bot/web/ serves them."""
