//! The services of the example `two_services`, once for each tracer. The front end's client calls the back end directly.

use crate::drive::{read_to_end, request, serve, wait_once};
use axum::Router;
use floors::turns::{BATCH, Contender};

/// Of one request: two servers, a client and five functions.
pub const SPANS: usize = 8;

/// The caller names the parameter `item`, so that its attributes can see it.
macro_rules! shop {
    ($module:ident, $item:ident, $server:expr, $client:expr, [$($plain:tt)*], [$($with_item:tt)*]) => {
        pub mod $module {
            use super::*;
            use axum::body::Body;
            use axum::extract::Path;
            use axum::http::{Request, Response};
            use axum::routing::get;
            use tower::{Layer, Service};

            pub fn app() -> Router {
                let back = Router::new().route("/stock/{item}", get(|Path(item)| stock(item))).layer($server);
                let client = $client.layer(back.with_state(()));
                Router::new().route("/order/{item}", get(move |Path(item)| order(item, client))).layer($server).with_state(())
            }

            $($with_item)*
            async fn order<B: http_body::Body>($item: u32, mut client: impl Service<Request<Body>, Response = Response<B>>) -> String {
                let call = client.call(Request::get("http://back/stock/7").body(Body::empty()).expect("a valid request"));
                let body = call.await.ok().expect("a reply").into_body();
                read_to_end(body).await;
                render($item)
            }

            $($plain)*
            fn render(item: u32) -> String {
                format!("item {item}")
            }

            $($plain)*
            async fn stock(item: u32) -> String {
                check_access();
                count_shelves(item).await.to_string()
            }

            $($plain)*
            fn check_access() {
                std::hint::black_box(());
            }

            $($with_item)*
            async fn count_shelves($item: u32) -> u32 {
                wait_once().await;
                $item % 17
            }
        }
    };
}

shop!(untraced, item, tower::layer::util::Identity::new(), tower::layer::util::Identity::new(), [], []);
shop!(
    under_perfmark, item,
    perfmark::tower::ServerLayer::new(),
    perfmark::tower::ClientLayer::new(),
    [#[perfmark::traced]],
    [#[perfmark::traced(tag = "item")]]
);
shop!(
    under_fastrace, item,
    crate::rivals::layer::<crate::rivals::fastrace::Fastrace>(true),
    crate::rivals::layer::<crate::rivals::fastrace::Fastrace>(false),
    [#[fastrace::trace(short_name = true)]],
    [#[fastrace::trace(short_name = true, properties = { "item": "{item}" })]]
);
shop!(
    under_tracing, item,
    crate::rivals::layer::<crate::rivals::tracing::Tracing>(true),
    crate::rivals::layer::<crate::rivals::tracing::Tracing>(false),
    [#[tracing::instrument(skip_all)]],
    [#[tracing::instrument(skip_all, fields(item = item))]]
);

/// It counts the CPU time of all threads, until `flush` has had the batch's spans collected.
pub fn contender(name: &'static str, mut app: Router, flush: impl Fn() + 'static) -> Contender<'static> {
    Contender::of_batches(name, move || {
        let start = cpu_nanos();
        (0..BATCH).for_each(|_| serve(&mut app, request("/order/7")));
        flush();
        (cpu_nanos() - start) / f64::from(BATCH)
    })
}

fn cpu_nanos() -> f64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it writes only to `time`.
    unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time) };
    time.tv_sec as f64 * 1e9 + time.tv_nsec as f64
}
