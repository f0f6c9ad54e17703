//! `kernsmith serve`.

use std::io::ErrorKind;
use std::net::{IpAddr, TcpListener};

use kernsmith_engine::app::Server;
use serde_json::json;

use super::{Error, Globals, Status, output, progress};

const USUAL_PORT: u16 = 7878;

#[derive(clap::Args)]
pub struct Args {
    /// The address to listen on. Other than on loopback, the token crosses the network unencrypted
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1")]
    host: IpAddr,
    /// The port, or 0 for any [default: 7878 if it is free]
    #[arg(long)]
    port: Option<u16>,
    /// A host name by which browsers reach this machine; repeatable. localhost and numeric addresses always work
    #[arg(long, value_name = "NAME")]
    allow_host: Vec<String>,
}

pub fn run(args: Args, globals: &Globals) -> Result<Status, Error> {
    let shutdown = progress::cancel_on_signal();
    let port = args.port.unwrap_or(USUAL_PORT);
    let listener = match TcpListener::bind((args.host, port)) {
        Err(error) if error.kind() == ErrorKind::AddrInUse && args.port.is_none() => TcpListener::bind((args.host, 0)),
        bound => bound,
    };
    let listener =
        listener.map_err(|error| Error::failed(format!("cannot listen on {}, port {port}: {error}", args.host)))?;
    let server = Server::new(listener, globals.target(), args.allow_host)?;
    server.warnings.iter().for_each(output::warn);
    if !args.host.is_loopback() {
        output::warn("this address is open to the network, without encryption; an SSH tunnel to loopback is safer");
    }

    let address = server.address().map_err(Error::failed)?;
    if globals.json {
        output::print_json(&json!({ "address": address }))?;
    } else {
        output::print_line(address)?;
    }
    output::say("Open that address in a browser. Whoever has it can use the app. Ctrl-C stops the server.");
    server.run(&shutdown).map_err(Error::failed)?;
    Ok(Status::Interrupted)
}
