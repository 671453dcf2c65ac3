//! Carries users' data from a worker to one `weir` command by way of status, which others can read.
//!
//! The command puts a fresh X25519 key in its request, and the worker encrypts its lines for that key.

use aws_lc_rs::{
    aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey},
    agreement::{PrivateKey, UnparsedPublicKey, X25519, agree},
};
use base64::{Engine, prelude::BASE64_STANDARD as BASE64};

const KEY_BYTES: usize = 32;

/// The receiving end of one envelope.
pub struct Recipient(PrivateKey);

impl Recipient {
    /// A recipient with a new key.
    pub fn generate() -> Self {
        Self(PrivateKey::generate(&X25519).expect("the system has a source of randomness"))
    }

    /// What a sender needs.
    pub fn address(&self) -> String {
        BASE64.encode(self.public_key())
    }

    /// The lines in `envelope`, if it was sealed for this recipient.
    pub fn open(&self, envelope: &str) -> Option<Vec<String>> {
        let mut bytes = BASE64.decode(envelope).ok()?;
        let (sender, body) = bytes.split_at_mut_checked(KEY_BYTES)?;
        let packed = self.shared_key(sender)?.open_in_place(nonce(), Aad::empty(), body).ok()?;
        serde_json::from_slice(&zstd::decode_all(&*packed).ok()?).ok()
    }

    fn public_key(&self) -> Vec<u8> {
        self.0.compute_public_key().expect("every X25519 key has one").as_ref().to_vec()
    }

    fn shared_key(&self, peer: &[u8]) -> Option<LessSafeKey> {
        let derive = |secret: &[u8]| Ok(blake3::derive_key("weir.dev answer envelope 1", secret));
        let key = agree(&self.0, UnparsedPublicKey::new(&X25519, peer), (), derive).ok()?;
        UnboundKey::new(&AES_256_GCM, &key).ok().map(LessSafeKey::new)
    }
}

/// Encrypts `lines` for the recipient with this `address`.
pub fn seal(lines: &[String], address: &str) -> Option<String> {
    let sender = Recipient::generate();
    let key = sender.shared_key(&BASE64.decode(address).ok()?)?;
    let mut body = zstd::encode_all(&*serde_json::to_vec(lines).ok()?, 0).ok()?;
    key.seal_in_place_append_tag(nonce(), Aad::empty(), &mut body).ok()?;
    Some(BASE64.encode([sender.public_key(), body].concat()))
}

/// Each key encrypts one message.
fn nonce() -> Nonce {
    Nonce::assume_unique_for_key([0; 12])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_its_recipient_opens_an_envelope() {
        let (recipient, lines) = (Recipient::generate(), vec!["a row".to_owned()]);
        let envelope = seal(&lines, &recipient.address()).unwrap();

        assert_eq!(recipient.open(&envelope), Some(lines));
        assert_eq!(Recipient::generate().open(&envelope), None);
    }
}
