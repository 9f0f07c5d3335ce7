include!("wrong_types.rs");
