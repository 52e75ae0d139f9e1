use std::process::Command;

#[test]
fn its_reader_filter_and_figure_work_together() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("load"), b"TICK\x08\x00\x00\x0a").unwrap();
    let sql = "SELECT ts, value FROM peak_hold(samples, '1ms') ORDER BY ts;
               COPY (SELECT * FROM peak_hold(samples, '1ms')) TO STDOUT (FIGURE gauge)";
    let output = Command::new(env!("CARGO_BIN_EXE_tine-plugin-example"))
        .args(["sql", "--format", "csv", sql, "load"])
        .current_dir(folder.path())
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    let printed = String::from_utf8(output.stdout).unwrap();
    assert!(
        printed.starts_with("ts,value\n0,8\n1000000,4\n2000000,2\n3000000,10\n<svg"),
        "{printed}"
    );
    assert!(printed.contains("mean 6.0, peak 10.0"));
}
