"""Model-labelled lines. The secrets are made up here from a seed, so that no scanner takes them for real."""

import json
import pickle
import random
import string

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from otelbridge.errors import SettingError
from otelbridge.redaction import REDACTED, Redactor

redact = Redactor().redact
BASE62 = string.ascii_letters + string.digits
HEX = "0123456789abcdef"


def made_up(length, alphabet=BASE62, seed=0):
    return "".join(random.Random(f"{length} {seed}").choices(alphabet, k=length))


def rows(text):
    return [line.replace("␤", "\n") for line in text.strip().splitlines()]


# Here any value is a secret, even a word. `§` stands for it.
PLAIN_PLACES = rows(r"""
PGPASSWORD=§ psql -h db
dotnet user-secrets set --project src/a "Db:Main" "§"
fly secrets set MAILER=§ -a shop
doppler secrets set MAILER §
eas secret:create --name MAILER --value §
vault kv put secret/shop db=§ region=eu
pulumi config set --secret db §
pulumi config set db § --secret -s dev
sed -i 's/YOUR_API_KEY/§/' a.ini
sed "s|<db-password>|§|g" a.ini
(gc a) -replace 'YOUR_TOKEN_HERE','§'
agent-browser fill "#password" "§"
page.getByLabel('Password').fill("§")
{"element":"Password field","ref":"e3","text":"§"}
{"value":"§","selector":"#password"}
.env: line 3: §: command not found
./.env.local:3: command not found: §
Input should be a URL [type=url, input_value=§, input_type=str]
signtool sign /f a.pfx /p § a.exe
net user bob § /add
$env:API_KEY = "§"
export MYSQL_PWD=§; mysql
env REDISCLI_AUTH=§ redis-cli ping
SSHPASS='§' sshpass -e ssh box
export SECRET_KEY_BASE=§
DB_PASSWORD_PROD=§ ./deploy
set JWT_SECRET=§&& node app
setx API_TOKEN "§"
ENV NPM_TOKEN §
docker build --build-arg NPM_TOKEN=§ .
docker run -e "MINIO_ROOT_PASSWORD=§" minio
echo ${DB_PASSWORD:-§}
helm install db --set auth.rootPassword=§,auth.user=app
terraform apply -var 'db_password=§'
./gradlew -PsigningPassword=§ publish
keytool -list -storepass § -keystore a.jks
gpg --batch --passphrase § -d a.gpg
wget --http-password=§ https://a.test
tool --api-key § list
tool --token "§"
mysql -uroot -p§ shop
docker exec db mariadb -u app -p"§"
mysqladmin -u root password §
7z a -p§ a.7z src
unzip -P § a.zip
sqlcmd -S db -U sa -P '§'
mongosh -u root -p § admin
ldapsearch -x -D cn=admin -w § -b dc=a
redis-cli AUTH §
az login -u me -p §
helm registry login r.test -u me -p §
sshpass -p '§' ssh -p 2222 box
curl -u admin:§ https://a.test
curl -sSu 'admin:§' https://a.test
curl -X POST \␤  --user admin:§ https://a.test
http -a me:§ a.test
smbclient //box/share -U me%§
htpasswd -bc .htpasswd me §
rabbitmqctl add_user app §
ssh-keygen -t ed25519 -N § -f id
openssl enc -aes-256-cbc -k § -in a
openssl rsa -passin pass:§ -in a
gh secret set DEPLOY --body "§"
aws ssm put-parameter --name /db --value § --type SecureString
aws secretsmanager create-secret --name db --secret-string §
security add-generic-password -a me -s app -w §
ConvertTo-SecureString "§" -AsPlainText
git config --global github.token §
ngrok config add-authtoken §
echo § | sudo -S apt update
echo "§" | docker login -u ci --password-stdin
printf '%s' '§' | wrangler secret put KEY
gh auth login --with-token <<< "§"
echo -n 'admin:§' | base64
echo "db:5432:shop:app:§" >> ~/.pgpass
echo § > ~/.vault-token
sqlplus app/§@db
psql -c "CREATE ROLE app LOGIN PASSWORD '§'"
mysql -e "CREATE USER a IDENTIFIED BY '§'"
amqp://guest:§@mq.test:5672/
jdbc:postgresql://db/shop?user=app&password=§&ssl=true
Server=db;User Id=sa;Password=§;Encrypt=true
app:§@tcp(db:3306)/shop
curl -d 'grant_type=password&client_secret=§&scope=a' https://a.test
curl -F password=§ https://a.test
curl -H 'X-Auth-Token: §' https://a.test
curl -H "Authorization: Token §" https://a.test
curl -b 'lang=en; sid=§' https://a.test
{"user": "a", "clientSecret":"§"}
{'db_password': '§'}
db:␤  password: §␤  port: 5432
- name: DB_PASSWORD␤  value: §
<password>§</password>
password = "§"
const apiKey: string = '§';
'password' => '§',
os.environ["API_TOKEN"] = "§"
connect(host="db", password="§")
requests.get(url, auth=("me", "§"))
Command '['mysql', '-p§']' failed
Command '['docker', 'login', '-p', '§']' failed
//registry.test/:_authToken=§
machine a.test login me password §
psql "host=db password=§ user=app"
psql -c "alter user app password '§'"
sqlcmd -Q "CREATE LOGIN a WITH PASSWORD = N'§'"
[Environment]::SetEnvironmentVariable("API_KEY", "§", "User")
kubectl create secret generic s --from-literal=db=§
printf 'TOKEN=%s\n' § >> .env
curl admin:§@localhost:9200
curl -H 'Authorization: Token token="§"' https://a.test
https://a.test/in?next=https%3A%2F%2Fb.test%3Ftoken%3D§
redis-cli -h cache AUTH default §
poetry config pypi-token.pypi §
xfreerdp /u:me /p:§ /v:box
node -e "jwt.sign({a: 1}, '§')"
export NEXT_SECRET=§
Invalid API key: §
""")
# Here only a value that looks made by a machine is one.
RANDOM_PLACES = rows(r"""
MAILER_KEY=§ npm start
export TOKEN_GITHUB=§
curl 'https://a.test/v1?key=§&q=1'
https://a.blob.test/c?sv=2024&sig=§
https://a.test/cb?code=§&state=1
https://§@o1.ingest.test/42
curl -u §: https://a.test
curl -H 'Ocp-Apim-Subscription-Key: §' https://a.test
curl -H 'x-honeycomb-team: §' https://a.test
AccountName=a;AccountKey=§;EndpointSuffix=b
curl -H "Authorization: Zoho-oauthtoken §" https://a.test
rejected Bearer § for user
invalid token §
my api key is §
tool --key §
vault login §
https://hooks.slack.test/services/T0A1B2C3D/B0A1B2C3D/§
https://chat.test/api/webhooks/123456789012345678/§
""")
PREFIXES = (
    "gh|p_ gh|o_ github|_pat_ gl|pat- sk|-proj- sk|-ant-api03- sk|_test_ rk|_live_ xo|xb-1234567890- AI|za "
    "ya|29. np|m_ py|pi- h|f_ gs|k_ xa|i- dckr|_pat_ hv|s. lin|_api_ nt|n_ sb|p_ ts|key-auth- "
    "sha256|~ p8|e- dt0|c01. acme|_live_ |"
)
INNOCENT = rows(r"""
rg -n "HOST|--api-key" third_party/pkg-1.20.3/dist
jq '{refreshToken: .refreshToken[0:8], ok}' login.json
python3 -c "sig = b'\x1f\x8b\x08\x00\x1a\n'"
grep -rn "password" src/auth2/login.ts
grep -rn "api_key\|secret" lib/v2_handlers
rg -- '--token' pkg/cli/v1.2.3
rg "password=" -g '*.py'
rg 'token: \w+' config
grep -E "API_KEY=.+" .env.example
grep -E 'SECRET_KEY=[A-Za-z0-9]{32}' -r .
grep -c "^OPENAI_API_KEY=" .env
sed -i 's/^API_KEY=.*/API_KEY=/' .env.example
sed 's/password=[^&]*/password=***/' access.log
jq '{token: .data.token, secret: (.secret|length)}' out.json
jq -r '.access_token | length' r.json
echo "key length: ${#API_KEY}"
echo "Password: ${DB_PASSWORD:+set}"
echo "token=${TOKEN: -4}"
echo "Using key ${OPENAI_API_KEY:0:8}..."
python3 -c "print('token:', token[:8])"
python3 -c "print(f'token: {token[:8]}...')"
python3 -c "token = resp.json()['token']; print(len(token))"
python3 -c "key = b'\x00\x01\x02\x03\x04\x05\x06\x07'"
node -e "const token = jwt.sign(payload, secret); console.log(token.length)"
node -e "console.log({ apiKey: !!process.env.API_KEY })"
awk -F= '/PASSWORD/ {print $1}' .env
git log --oneline -S"password" -- src/v2
git log -SisTokenExpiredOrRevoked2 --oneline
go test -run TestToken_RefreshAfter401 ./auth/...
pytest tests/test_auth.py::test_password_reset_v2 -q
npm view jsonwebtoken@9.0.2 version
kubectl get secret db-creds-v2 -o yaml
kubectl create secret generic tls2 --from-file=key=./tls.key
gh secret list --repo acme/shop2
docker build --secret id=npm,src=.npmrc .
curl -H "Authorization: Bearer $(gh auth token)" https://api.github.com/user
curl "https://x.test/items?page_token=$NEXT&key=name"
echo "tokens: 12345 input, 678 output"
echo "PASS: 120 tests"
echo "auth: ok"; echo "Token: present"
git checkout -b fix/token-refresh-401
ls src/components/PasswordInput2.tsx
cat /etc/passwd | cut -d: -f1
find . -name "*secret*" -o -name "*token*" | head
claude --max-tokens 4096 --session-id 5b1f0c1e-7a52-4d0b-9c55-0e6f3a9d2b47
rg -n "Authorization: Bearer" src
rg -n "ghp_[A-Za-z0-9]{36}|AKIA[0-9A-Z]{16}" .
rg "://[^:]+:[^@]+@" config
tar -czvfbackup20260102_FullArchive.tgz src
gcc -DMAX_TOKEN_LENGTH_BYTES=4096 -I/opt/OpenSSL3/include a.c
env | grep -i token | sed 's/=.*/=<set>/'
export TOKEN=$(cat token.txt); test -n "$TOKEN"
psql -c "select id, password_hash from users where token is null"
sqlite3 a.db "select key, value from settings where key = 'theme2026'"
python -c "d = {'key': 'user_profile_2026_v2', 'session': session_id}"
git checkout 9fceb02d0ae598e95dc970b74767f19372d61af8
claude --session-id 0b1e6f0a-3c55-4e21-9d7a-52c1f08e9b34
session_id=0b1e6f0a-3c55-4e21-9d7a-52c1f08e9b34
grep call_Vb3kQ9xT2mLp7RwZ4nYc8HsD1fGj6AeU rollout.jsonl
docker pull nginx@sha256:4c0fdaa8b6341bfdeca5f18f7837462c80cff90527ee35ef185571e1c327beac
echo VGhlIHF1aWNrIGJyb3duIGZveCBqdW1wcyBvdmVy | base64 -d
curl -H 'Idempotency-Key: 7c9e6679-7425-40de-944b-e07fc1f90ae7' https://a.test
gpg --recv-keys 3B4FE6ACC0B21F32A1B2C3D4
aws s3api get-object --bucket b --key reports/2026/q1-final.csv out.csv
mkdir -p src/auth && cp -p a b
mysql -h db -P 3306 -p -e 'select 1'
psql -p 5433 -U app -W shop
docker run -p 80:80 -u 1000:1000 login-service
docker login -u ci -p "$REGISTRY_PASSWORD"
docker build --secret id=npm,src=.npmrc .
curl -u "$USER:$TOKEN" https://a.test
curl -H "Authorization: Bearer $(cat ~/.token)" https://a.test
curl -H 'Authorization: Bearer <token>' https://a.test
curl -b cookies.txt -c cookies.txt https://a.test
curl 'http://localhost:8080/users?email=a@b.test'
echo "$PASS" | sudo -S true
echo "hello" | grep login
export API_KEY=your-api-key-here
export TOKEN=${{ secrets.TOKEN }}
export SSH_AUTH_SOCK=/tmp/ssh-a/agent.1 PWD=/srv
PASSWORD_FILE=/run/secrets/db MAX_TOKENS=4096 TOKEN_TTL=3600 ./run
AUTH_ENABLED=true CACHE_KEY=deps-v2 SORT_KEY=created_at make
grep -rn "password" src/
grep -rn password src/v2/auth.py
grep "API_KEY=" .env | cut -d"=" -f2
rg 'token|secret' --type py
sed -i 's/password/passphrase/g' docs/a.md
git commit -m "fix: token refresh fails after logout"
git commit -m "auth: handle expired tokens"
git commit -m "Add password reset flow"
git checkout -b feature/api-key-rotation-2026
pytest tests/test_auth.py::test_token_expiry -x
kubectl describe secret tls-cert-v2
gcloud secrets versions access latest --secret=db-password
gh auth token
ssh -i ~/.ssh/id_ed25519 -o PasswordAuthentication=no box
openssl genrsa -out private.key 2048
grep -l "BEGIN RSA PRIVATE KEY" *.pem
tool --no-password shop
--- PASS: TestLogin (0.00s)
pass=12 fail=0
error: invalid token: expired
Password:
def login(user: str, password: str) -> Token:
connect(password=password, token=args.token)
token = os.environ["API_TOKEN"]
const secret = process.env.SECRET;
{"key": "name", "input_tokens": 1234, "author": "Ann Lee", "token_type": "bearer"}
/home/dev/app/src/components/UserProfileSettingsPanel2/index.tsx
/home/dev/.cache/secrets/token
/var/folders/zz/zyxvpxvq6csfxvn_n0000000000000/T/tmpa1b2c3d4
npm i sk-skeleton-loader-component-v2
""")


def encodings(text):
    once = json.dumps({"command": text, "next": "kept"})
    return [text, once, json.dumps([once])]


def assert_exact(line, secret):
    redacted = [redact(text) for text in encodings(line.replace("§", secret))]
    assert redacted == encodings(line.replace("§", REDACTED))


@pytest.mark.parametrize("line", PLAIN_PLACES)
@pytest.mark.parametrize("secret", ["marzipanotter", "Otter!42x", made_up(32, HEX), made_up(24)])
def test_a_place_for_a_secret(line, secret):
    assert_exact(line, secret)


@pytest.mark.parametrize("line", RANDOM_PLACES)
def test_a_place_for_a_key(line):
    for seed in range(20):
        assert_exact(line, made_up(32, HEX, seed))
        assert_exact(line, made_up(24, BASE62, seed))


@pytest.mark.parametrize("prefix", PREFIXES.split())
def test_a_token_needs_no_context(prefix):
    for seed in range(20):
        assert_exact("./send § now", prefix.replace("|", "") + made_up(40, seed=seed))


@pytest.mark.parametrize(
    ("prefix", "length", "alphabet"), [("h|f_", 34, string.ascii_letters), ("sk|_live_", 24, BASE62)]
)
def test_a_token_that_happens_to_look_like_words(prefix, length, alphabet):
    for seed in range(1000):
        assert_exact("./send § now", prefix.replace("|", "") + made_up(length, alphabet, seed))


@pytest.mark.parametrize("prefix", ["AB|SK", "bedrock-api|-key-", "gl|c_", "sntry|s_", "fm|2_", "ops|_eyJ"])
def test_a_token_in_base64_goes_whole(prefix):
    token = f"{prefix.replace('|', '')}{made_up(30)}/{made_up(20)}+{made_up(9)}/{made_up(40)}=="
    assert_exact("./send § now", token)


@pytest.mark.parametrize(
    "secret",
    [
        f"A{3}-" + "-".join(made_up(length, string.ascii_uppercase) for length in (6, 11, 5, 5, 5)),
        "AS" + "IA" + made_up(16, string.ascii_uppercase),
        f"ey{'J'}{made_up(20)}.eyJ{made_up(30)}.{made_up(43)}",
        f"S{'G'}.{made_up(22)}.{made_up(43)}",
        f"123456789:A{'A'}{made_up(33)}",
        f"{made_up(32, HEX)}-us{12}",
        f"s{'k'}-{made_up(32, HEX)}",
    ],
    ids=range(7),
)
def test_other_shapes(secret):
    assert_exact("first line\n§\nlast line", secret)


@pytest.mark.parametrize(
    "secret", ["a b;c&d#e", "$up3r$ecret", "(x)y{z}1|2", "/k3Jx9Qz+Lm2Vw8Rt", "p@ss:w/rd?1", "pässwört1"]
)
@pytest.mark.parametrize(
    "line", ["DB_PASSWORD='§' run", "mysql -p'§' shop", '{"password": "§"}', "a --password '§'"]
)
def test_a_quoted_password_may_hold_anything(line, secret):
    assert_exact(line, secret)


@pytest.mark.parametrize("line", ["git log -S{}", "grep -rne{} .", "git log '-G{}'", "curl x.test/?q=a%20{}"])
@pytest.mark.parametrize("prefix", ["ghp_", "sk-proj-", "glpat-", "xoxb-12345-"])
def test_a_token_joined_to_what_stands_before_it(line, prefix):
    assert "4vLr7YbN" not in Redactor().redact(line.format(prefix + "Zx81Kq0PmT4vLr7YbN2cWd5HsJ9a"))


def test_a_password_may_be_spelt_like_a_variable():
    assert [line for line in PLAIN_PLACES if "my_password" in redact(line.replace("§", "my_password"))] == []


def test_a_long_value_goes_whole():
    assert_exact("TOKEN=§ run", made_up(20_000, HEX))


def test_a_password_in_a_url_may_hold_its_marks():
    assert_exact("psql 'postgres://app:§@db/shop'", "p@ss/w#rd:1")


@pytest.mark.parametrize("kept", [slice(None), slice(3), slice(2, None)], ids=["whole", "head", "tail"])
@pytest.mark.parametrize("layout", ["{1}", "{0:6}\t{1}", "+{1}"])
def test_private_keys(kept, layout):
    body = [made_up(64, BASE62 + "+/", seed) for seed in range(4)]
    lines = [f"-----{word} OPENSSH PRIVATE {'KEY'}-----" for word in ("BEGIN", "END")]
    lines[1:1] = body
    for text in encodings("\n".join(layout.format(*line) for line in enumerate(lines[kept]))):
        assert not any(line[20:32] in redact(text) for line in body)


@pytest.mark.parametrize("line", INNOCENT)
def test_innocent_text_stays_whole(line):
    assert [redact(text) for text in encodings(line)] == encodings(line)


def test_extra_patterns_survive_pickling():
    redactor = pickle.loads(pickle.dumps(Redactor([r"ACME-\d+", "z*"])))
    assert redactor.redact("see ACME-12, TOKEN=abcdef") == f"see {REDACTED}, TOKEN={REDACTED}"


def test_a_bad_pattern_is_named():
    with pytest.raises(SettingError, match=r"'\(oops'"):
        Redactor(["(oops"])


@pytest.mark.parametrize(
    "unit",
    [
        "a",
        "A1b",
        "key",
        "token=",
        "token='",
        'key="\\',
        "://a:",
        "mysql ",
        "echo a |",
        "sk-",
        "eyJ",
        "\\",
        "pass: ",
        "cookie: a=",
    ],
)
def test_repetition_does_not_stall(unit):
    """Quadratic work on a text this long would pass the time limit of the test run."""
    assert redact(unit * (200_000 // len(unit)) + "\nend").endswith("\nend")


PIECES = [
    *" \n\"'\\=:@/|<>,;&$İ\udcff",
    "password",
    "key",
    "cookie",
    "://",
    "-p",
    "-u",
    "mysql",
    "curl",
    "echo",
    "a1B2",
]


@settings(max_examples=1000, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES)))
def test_a_token_is_found_after_any_text(pieces):
    secret = made_up(36)
    assert secret not in redact(f"{''.join(pieces)} gh{'p'}_{secret}")


@pytest.mark.parametrize(
    "text", ["npm publish --otp=§", '{"mfaCode": "§"}', "aws sts get-session-token --token-code §", "PIN: §"]
)
def test_a_one_time_code(text):
    assert redact(text.replace("§", "583914")) == text.replace("§", REDACTED)


@pytest.mark.parametrize(
    "text",
    [
        "gh secret set NAME --repo a/b",
        "pulumi config set region eu-west-1",
        "sed -i 's/sha256Key/base64Token/g' a.ts",
        "page.fill('#email', 'a@b.test')",
        "./a.sh: line 3: jq: command not found",
        "exit code 12345; error_code=40001; pin 2024 versions",
        "signtool sign /pa a.exe",
        "openssl req -new -key server.key",
    ],
)
def test_what_only_resembles_a_place_for_a_secret_stays(text):
    assert redact(text) == text


def test_a_services_settings_lose_only_what_looks_like_a_secret():
    for store in "heroku config:set", "railway variables set":
        redacted = Redactor().redact(f"{store} MAILER=Zq7hv83kTe2x REGION=eu-west-1 NODE_ENV=production")
        assert redacted == f"{store} MAILER=[REDACTED] REGION=eu-west-1 NODE_ENV=production"
