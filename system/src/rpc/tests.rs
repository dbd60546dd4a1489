use super::*;
use crate::limits;
use std::{net::UdpSocket, sync::Arc, time::Duration};

struct Echo;

impl Service for Echo {
    type Request = String;
    type Reply = (String, bool);
    type Caller = bool;

    fn identify(&self, certificate: PeerCertificate) -> bool {
        certificate.is(Identity::AnyNode)
    }

    async fn answer(&self, is_node: &bool, request: String) -> (String, bool) {
        (request, *is_node)
    }
}

fn socket() -> UdpSocket {
    UdpSocket::bind("127.0.0.1:0").unwrap()
}

fn start(authority: &Authority) -> Peer {
    let (socket, identity) = (socket(), Identity::Node("c1".parse().unwrap()));
    let address = socket.local_addr().unwrap();
    let server = Endpoint::server(socket, &authority.issue(&[identity]).unwrap(), Default::default()).unwrap();
    tokio::spawn(async move { server.serve(Arc::new(Echo)).await });
    Peer { identity, address }
}

async fn hello(credentials: &Credentials, peer: Peer) -> anyhow::Result<(String, bool)> {
    Endpoint::client(socket(), credentials, Default::default())?.call(peer, &"hello", Duration::from_secs(10)).await
}

#[tokio::test]
async fn only_the_clusters_certificates_connect_and_names_decide_rights() {
    let authority = Authority::generate().unwrap();
    let peer = start(&authority);
    let client = authority.issue(&[Identity::Client]).unwrap();
    assert_eq!(hello(&client, peer).await.unwrap(), ("hello".into(), false));
    assert!(hello(&authority.issue(&[Identity::AnyNode]).unwrap(), peer).await.unwrap().1);

    let mut stranger = Authority::generate().unwrap().issue(&[Identity::AnyNode]).unwrap();
    assert!(hello(&stranger, peer).await.is_err(), "the stranger does not trust the server");
    stranger.ca = client.ca.clone();
    assert!(hello(&stranger, peer).await.is_err(), "the server does not trust the stranger");

    let successor = Peer { identity: Identity::Node("c2".parse().unwrap()), ..peer };
    assert!(hello(&client, successor).await.is_err(), "the address holds another node");
}

#[tokio::test]
async fn a_bad_frame_closes_only_its_stream() {
    let authority = Authority::generate().unwrap();
    let client =
        Endpoint::client(socket(), &authority.issue(&[Identity::Client]).unwrap(), Default::default()).unwrap();
    let connection = client.connect(start(&authority)).await.unwrap();

    let error = connection.call::<()>(&(1, 2)).await.unwrap_err();
    assert_eq!(error.to_string(), "a frame was malformed");
    let error = connection.call::<()>(&"x".repeat(limits::FRAME_BYTES)).await.unwrap_err();
    assert!(error.to_string().contains("over the limit"), "{error}");
    let (mut send, mut receive) = connection.quic.open_bi().await.unwrap();
    send.write_all(&[200, 0]).await.unwrap();
    send.finish().unwrap();
    assert!(matches!(frame::read::<()>(&mut receive).await, Err(frame::FrameError::Version)));

    assert_eq!(connection.call::<(String, bool)>(&"still here").await.unwrap().0, "still here");
}

#[tokio::test]
async fn a_peer_of_another_version_is_named_as_one() {
    let authority = Authority::generate().unwrap();
    let socket = socket();
    let peer = Peer { identity: Identity::Node("c1".parse().unwrap()), address: socket.local_addr().unwrap() };
    let old = Endpoint::server(socket, &authority.issue(&[peer.identity]).unwrap(), Default::default()).unwrap();
    let refuse = async {
        let connection = old.quic.accept().await.unwrap().await.unwrap();
        connection.accept_bi().await.unwrap().0.reset(frame::FrameError::Version.code()).unwrap();
        connection
    };
    let credentials = authority.issue(&[Identity::Client]).unwrap();
    let (answer, _connection) = tokio::join!(hello(&credentials, peer), refuse);
    assert!(matches!(answer.unwrap_err().downcast_ref(), Some(PeerMismatch::OtherVersion { .. })));
}
