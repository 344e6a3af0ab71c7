from typing import Literal


def completion(shell: Literal["bash", "zsh", "fish"], /) -> None:
    """Print the script with which a shell completes commands, options and paths.

    ```
    source <(ferrule completion bash)
    ferrule completion zsh > ~/.zsh/completions/_ferrule
    ferrule completion fish > ~/.config/fish/completions/ferrule.fish
    ```

    Parameters
    ----------
    shell
        The shell that will run the script.
    """
    from ferrule.cli import app

    print(app.generate_completion(shell=shell))
