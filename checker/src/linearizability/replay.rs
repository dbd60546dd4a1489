//! Replays a linearization before "valid" is said. It shares no code with the methods that find one.

use super::subhistory::Timed;

/// `order` holds positions in `ops`. `legal` applies an operation to the model's state.
pub(crate) fn replay<T>(
    ops: &[Timed<T>],
    order: &[u32],
    mut legal: impl FnMut(&Timed<T>) -> bool,
) -> Result<(), String> {
    let (mut used, mut latest_call) = (vec![false; ops.len()], 0);
    for &position in order {
        let op = &ops[position as usize];
        if std::mem::replace(&mut used[position as usize], true) {
            return Err(format!("operation {} takes effect twice", op.id));
        }
        if op.ret < latest_call {
            return Err(format!("operation {} comes after one that began when it had ended", op.id));
        }
        if !legal(op) {
            return Err(format!("the model does not allow operation {}", op.id));
        }
        latest_call = latest_call.max(op.call);
    }
    match ops.iter().zip(used).find(|(op, used)| op.is_ok() && !used) {
        Some((op, _)) => Err(format!("operation {} succeeded but is left out", op.id)),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rejects_every_kind_of_bad_order() {
        let ops = [(1, 2), (3, 4)].map(|(call, ret)| Timed { id: call, call, ret, op: () });
        assert_eq!(replay(&ops, &[0, 1], |_| true), Ok(()));
        for order in [&[1, 0][..], &[0], &[0, 1, 1]] {
            assert!(replay(&ops, order, |_| true).is_err(), "{order:?}");
        }
        assert!(replay(&ops, &[0, 1], |_| false).is_err());
    }
}
