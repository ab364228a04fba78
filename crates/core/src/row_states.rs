//! Every state that the rows of a table have been in.
