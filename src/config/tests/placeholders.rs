use super::*;

const PROVIDERS: &str = "config.providers=env,file,dir
    config.providers.env.class=org.apache.kafka.common.config.provider.EnvVarConfigProvider
    config.providers.file.class=org.apache.kafka.common.config.provider.FileConfigProvider
    config.providers.dir.class=org.apache.kafka.common.config.provider.DirectoryConfigProvider\n";

/// `DIR` is a directory with `open/a.properties`, `open/token`, and `hidden` beside `open`.
fn load_provided(text: &str) -> Loaded {
    let home = tempfile::tempdir().unwrap();
    let (root, open) = (home.path().to_str().unwrap(), home.path().join("open"));
    std::fs::create_dir(&open).unwrap();
    std::fs::write(open.join("a.properties"), "count=1\ncount=3\n").unwrap();
    std::fs::write(open.join("token"), "sesame\n").unwrap();
    std::fs::write(home.path().join("hidden"), "sesame").unwrap();
    std::os::unix::fs::symlink("../hidden", open.join("link")).unwrap();
    let variables = [("PW", "sesame${env:PW}"), ("KAFKA_SSL_SECRET", "")];
    let text = format!("{PROVIDERS}{}", text.replace("DIR", root));
    load_all(&text, &variables, &[]).map_err(|it| ConfigError(it.0.replace(root, "DIR")))
}

#[test]
fn each_provider_fills_in_its_placeholders_once() {
    let (config, warnings) = load_provided(
        "config.providers.file.param.allowed.paths=DIR/open
         config.providers.env.param.allowlist.pattern=P|PW|KAFKA.*
         num.partitions=1${file:DIR/open/a.properties:count}
         klamm.http.token=${dir:DIR/open:token}-${env:PW}${env:KAFKA_SSL_SECRET}
         listeners=SASL_PLAINTEXT://:1
         sasl.enabled.mechanisms=PLAIN
         listener.name.sasl_plaintext.plain.sasl.jaas.config=\\
            org.apache.kafka.common.security.plain.PlainLoginModule required user_a=\"${dir:DIR/open:token}\";",
    )
    .unwrap();
    assert_eq!((config.num_partitions, warnings.len()), (13, 0));
    let token = config.http_token.as_ref().unwrap();
    assert_eq!(token.reveal(), "sesame-sesame${env:PW}");
    let sasl = config.listeners[0].sasl.as_ref().unwrap();
    assert_eq!(sasl.plain_users["a"].reveal(), "sesame");
    assert!(!format!("{config:?}").contains("sesame"));
}

#[test]
fn a_placeholder_that_cannot_be_filled_is_refused() {
    let files = [
        "klamm.http.token=${vault:a:b}",
        "klamm.http.token=${env:MISSING}",
        "klamm.http.token=${env:PW:-default}",
        "klamm.http.token=${file:DIR/open/a.properties:missing}",
        "klamm.http.token=${dir:DIR/open:../hidden}",
        "klamm.http.token=${env:PW}\nconfig.providers.env.param.allowlist.pattern=P",
        "klamm.http.token=${dir:DIR/open:link}\nconfig.providers.dir.param.allowed.paths=DIR/open",
        "klamm.http.token=${file:DIR/open/../hidden:a}\nconfig.providers.file.param.allowed.paths=DIR/open",
        "config.providers.env.param.allowlist=P",
        "config.providers.env.class=io.strimzi.Provider",
        "num.partitions=${env:PW}",
    ];
    let errors = files.map(|text| load_provided(text).unwrap_err().0);
    insta::assert_snapshot!(errors.join("\n"), @r#"
    FILE line 5: klamm.http.token cannot be this value: a placeholder names a provider that is not set up; list it in config.providers, and set config.providers.NAME.class
    FILE line 5: klamm.http.token cannot be this value: its placeholder names the variable "MISSING", which is not set
    FILE line 5: klamm.http.token cannot be this value: write a placeholder for a variable as ${PROVIDER:NAME}, with no path or default
    FILE line 5: klamm.http.token cannot be this value: "DIR/open/a.properties" has no key "missing" for its placeholder
    FILE line 5: klamm.http.token cannot be this value: "DIR/open" has no key "../hidden" for its placeholder
    FILE line 5: klamm.http.token cannot be this value: its placeholder names the variable "PW", which allowlist.pattern does not match
    FILE line 5: klamm.http.token cannot be this value: its placeholder names "DIR/open/link", which lies outside the provider's allowed.paths
    FILE line 5: klamm.http.token cannot be this value: its placeholder names "DIR/open/../hidden", which lies outside the provider's allowed.paths
    FILE line 5: "config.providers.env.param.allowlist": this provider's only parameter is allowlist.pattern
    FILE line 5: config.providers.env.class cannot be "io.strimzi.Provider": Klamm has only org.apache.kafka.common.config.provider.FileConfigProvider, DirectoryConfigProvider and EnvVarConfigProvider
    FILE line 5: num.partitions cannot be "${env:PW}": use a whole number up to 2147483647, with no quotes, unit, separator or comment
    "#);
}

#[test]
fn a_password_that_looks_like_a_shell_variable_gets_a_warning() {
    let (_, warnings) = load("ssl.key.password=${PW}", &[]).unwrap();
    assert!(warnings[0].contains("taken as written"), "{warnings:?}");
}
