"""Terms fitted under a loss other than squares, or held to a shape. Each loss has one file and one `Method`."""
