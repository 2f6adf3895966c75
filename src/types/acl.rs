//! What an ACL is about, under Kafka's numbers.

#[derive(Debug, thiserror::Error)]
#[error("an ACL cannot have {code} as its {field}")]
pub struct UnknownAclCode {
    code: i8,
    field: &'static str,
}

macro_rules! numbered {
    ($($(#[$doc:meta])* $name:ident { $($variant:ident = $code:literal,)+ })+) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
        pub enum $name {
            $($variant = $code,)+
        }

        impl TryFrom<i8> for $name {
            type Error = UnknownAclCode;

            fn try_from(code: i8) -> Result<Self, UnknownAclCode> {
                match code {
                    $($code => Ok(Self::$variant),)+
                    _ => Err(UnknownAclCode { code, field: stringify!($name) }),
                }
            }
        }
    )+};
}

numbered! {
    ResourceType {
        Topic = 2,
        Group = 3,
        Cluster = 4,
        TransactionalId = 5,
        DelegationToken = 6,
        User = 7,
    }

    /// Whether an ACL names a whole name, or the start of one.
    PatternType {
        Literal = 3,
        Prefixed = 4,
    }

    Operation {
        All = 2,
        Read = 3,
        Write = 4,
        Create = 5,
        Delete = 6,
        Alter = 7,
        Describe = 8,
        ClusterAction = 9,
        DescribeConfigs = 10,
        AlterConfigs = 11,
        IdempotentWrite = 12,
        CreateTokens = 13,
        DescribeTokens = 14,
        TwoPhaseCommit = 15,
    }

    PermissionType {
        Deny = 2,
        Allow = 3,
    }
}
