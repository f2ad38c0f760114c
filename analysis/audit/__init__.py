"""Which training labels are likeliest to be wrong."""
