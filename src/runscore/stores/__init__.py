"""Where state lives: tables of cells, and the stores that sort rows into them."""
