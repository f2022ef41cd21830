"""What a row's group and its neighbours in time say of its gaps."""
