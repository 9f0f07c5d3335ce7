#![deny(warnings)]

mod support {
    pub use ::perfmark as recorder;
}

#[support::recorder::traced(crate = crate::support::recorder)]
mod jobs {
    pub async fn later() {}

    pub fn now() {
        let _task = crate::support::recorder::task!("inner");
    }
}

fn main() {
    jobs::now();
    drop(jobs::later());
}
