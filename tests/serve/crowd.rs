//! 64 clients at once, many of them ill-behaved.

use futures::future::join_all;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::{ENDLESS, Server, pause, sqlstate, value};

const QUESTIONS: [&str; 4] = [
    "SELECT sum(dur) FROM intervals WHERE feed = 'audio'",
    "SELECT count(*) FROM pg_class",
    "SELECT count(*) FROM interval_join((SELECT * FROM intervals WHERE name = 'Beat'), (SELECT * FROM intervals WHERE name = 'GC Cycle'))",
    "SELECT max(rate) FROM (SELECT derivative(value) OVER (ORDER BY ts) AS rate FROM samples WHERE name = 'Total Allocated')",
];

async fn asks(server: &Server, answers: &[String], random: &mut StdRng) {
    let client = server.client().await;
    for _ in 0..4 {
        let index = random.random_range(0..QUESTIONS.len());
        assert_eq!(value(&client, QUESTIONS[index]).await, answers[index]);
    }
}

async fn cancels(server: &Server) {
    let client = server.client().await;
    let cancel = async {
        loop {
            pause(300).await;
            server.cancel(&client).await;
        }
    };
    tokio::select! {
        code = sqlstate(&client, ENDLESS) => assert_eq!(code, "57014"),
        () = cancel => {}
    }
}

async fn vanishes(server: &Server, random: &mut StdRng) {
    let mut socket = server.bare().await;
    let sql = [ENDLESS, "SELECT * FROM intervals a, intervals b"][random.random_range(0..2)];
    socket.send(b'Q', format!("{sql}\0").as_bytes()).await;
    pause(random.random_range(0..500)).await;
}

async fn babbles(server: &Server, random: &mut StdRng) {
    let mut socket = server.bare().await;
    for _ in 0..50 {
        let body: Vec<_> = (0..random.random_range(0..24))
            .map(|_| b"\0\0\0\x01\xffSP"[random.random_range(0..7)])
            .collect();
        socket
            .send(b"QPBDECFdcfH"[random.random_range(0..11)], &body)
            .await;
        socket.send(b'S', b"").await;
    }
    socket.send(b'?', b"").await;
    while let answer @ [_, ..] = &*socket.answer().await {
        assert!(
            !answer.iter().any(|(_, text)| text.contains("XX000")),
            "{answer:?}"
        );
    }
}

#[tokio::test]
async fn every_answer_is_right_while_a_heavy_query_runs() {
    let server = Server::start(&["--memory", "512MB"]);
    let (client, mut answers) = (server.client().await, Vec::new());
    for question in QUESTIONS {
        answers.push(value(&client, question).await);
    }
    let mut heavy = server.bare().await;
    heavy.send(b'Q', format!("{ENDLESS}\0").as_bytes()).await;
    let (server, answers) = (&server, &answers);
    join_all((0..64).map(|seed| async move {
        let random = &mut StdRng::seed_from_u64(seed);
        match seed % 8 {
            0 => cancels(server).await,
            1 => vanishes(server, random).await,
            2 => babbles(server, random).await,
            _ => asks(server, answers, random).await,
        }
    }))
    .await;
    drop(heavy);
    server.comes_to_rest().await;
    #[cfg(target_os = "linux")]
    {
        // An unoptimised program's own code is not what the budget is for.
        let kilobytes = server.status("VmHWM:") - server.status("RssFile:");
        assert!(kilobytes < 500_000, "{kilobytes}");
    }
}
