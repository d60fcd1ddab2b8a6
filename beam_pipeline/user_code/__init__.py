"""The function of --map and the class of --compute: finding them, telling when they change, and loading them."""
