//! Weir.
fn main(){}
