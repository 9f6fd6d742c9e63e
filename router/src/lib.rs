//! Levee's proxy: the whole cluster behind one Redis address.
