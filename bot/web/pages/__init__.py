"""One function for each page: it reads the query and the store, and fills a template."""
